"""The built-in plants. `luxloop.physics.bench.PLANTS` names them."""
