<!-- One stretch for each RSU. Traffic is slow, and so dense, on the middle one. -->
<edges>
    <edge id="fast" from="a" to="b" numLanes="2" speed="33"/>
    <edge id="jam" from="b" to="c" numLanes="2" speed="9"/>
    <edge id="town" from="c" to="d" numLanes="2" speed="18"/>
</edges>
