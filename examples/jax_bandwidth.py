"""Chooses the width of a kernel density estimate by Newton's method, under jax.jit."""

import jax
import jax.numpy as jnp

from kernfold import Vi, Vj


def surprise(log_width: jax.Array, held_out: jax.Array, samples: jax.Array) -> jax.Array:
    """The held-out points' mean negative log-likelihood, up to a constant."""
    exponents = -Vi(held_out).sqdist(Vj(samples)) / (2 * jnp.exp(2 * log_width))
    return samples.shape[1] * log_width - exponents.logsumexp(axis=1).mean()


@jax.jit
def best_log_width(held_out: jax.Array, samples: jax.Array) -> jax.Array:
    def newton_step(_: int, log_width: jax.Array) -> jax.Array:
        slope = jax.grad(surprise)(log_width, held_out, samples)
        curvature = jax.hessian(surprise)(log_width, held_out, samples)
        return log_width - jnp.clip(slope / jnp.abs(curvature), -0.5, 0.5)

    return jax.lax.fori_loop(0, 12, newton_step, jnp.zeros((), samples.dtype))


if __name__ == "__main__":
    points = jax.random.normal(jax.random.key(0), (10_000, 2))
    print(f"best width: {jnp.exp(best_log_width(points[:2000], points[2000:])):.3f}")
