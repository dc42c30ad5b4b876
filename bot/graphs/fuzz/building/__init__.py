"""What every generated model is built with: choices, values, schemas and the graph itself."""
