<!-- Even flows, so that about 12 vehicles are on the road whatever the seed. -->
<routes>
    <vType id="car" speedDev="0.1"/>
    <flow id="eastward" type="car" from="eastward" to="eastward" begin="0" end="100000" period="7"
          departSpeed="max"/>
    <flow id="westward" type="car" from="westward" to="westward" begin="3" end="100000" period="7"
          departSpeed="max"/>
</routes>
