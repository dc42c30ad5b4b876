"""The rest of a failing model: all but the nodes of its defects, in parts that can each be tested."""
