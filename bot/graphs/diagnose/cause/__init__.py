"""Finding the trigger and the pass at fault."""
