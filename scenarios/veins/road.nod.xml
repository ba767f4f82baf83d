<nodes>
    <node id="a" x="0" y="0"/>
    <node id="b" x="500" y="0"/>
    <node id="c" x="1000" y="0"/>
    <node id="d" x="1500" y="0"/>
</nodes>
