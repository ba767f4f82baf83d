<routes>
    <vType id="car" speedDev="0.1"/>
    <route id="along" edges="fast jam town"/>
    <flow id="flow" type="car" route="along" begin="0" end="100000" probability="0.3"
          departLane="random" departSpeed="max"/>
</routes>
