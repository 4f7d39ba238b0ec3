"""Values that all layers share: specs, rows, draws, geometry, layouts and argument checks."""
