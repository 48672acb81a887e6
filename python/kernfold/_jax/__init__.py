"""The JAX adapter. It is imported by the first call that has a JAX array."""
