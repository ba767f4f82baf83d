<edges>
    <edge id="eastward" from="west" to="east" numLanes="1" speed="25"/>
    <edge id="westward" from="east" to="west" numLanes="1" speed="25"/>
</edges>
