"""Which tests run on which emulated GPU. A pattern matches any part of a test's id.

A new test that uses a GPU runs as sm_90 unless it is named here.
"""

import re
import zlib

IMPOSSIBLE = [
    # They hand the device to another library or process.
    r"test_jax|test_distributed|test_dlpack_and_cupy|processes\.py",
    # They would take hours.
    r"past_two_to_the_31_elements|indices_do_not_pass_through_float32",
]

# To keep CI short, it runs one in so many of these, or none. The first pattern that matches counts.
ONE_IN = {
    r"tests/(drop_in|lazy|package|pytorch)/|test_long_vectors|same_inputs_give_the_same": None,
    r"\[(mma\.sync|tiles)": None,  # sm_80 and sm_70 run these engines
    # Each formula's far field takes seconds to build. These few share their trees' kernels.
    r"test_far_field.py::test_(?!coulomb.*2-|awkward_w|results_whose|nans.*0-nan|an_oper|the_same"
    r"|a_parameters|weights_that.*True)": None,
    r"test_random_formula": 10,
    r"test_operators.py|test_second_derivatives|test_softmax_weights_add_up": 5,
    r"(test_singularities|test_extreme_values)\.py": 4,
    r"/test_contractions.py|test_batches|test_scalar_factors|all_its_weight": 3,
    r"test_skipping.py::test_(neighbours_are|other_sel|sums|nans)": 2,
    r"test_neighbours.py::test_(formulas|sizes|awkward)|test_skinny.py": 2,
    r"test_(accuracy|conditions|known_answers|streaming|bad_input|large_sizes)\.py": 3,
    r"test_attention_on_one_pair|test_a_log_sum_exp_and_its|test_dot_products_of_one_sign": 2,
}

# The architectures differ only in how they contract.
ON_OLDER_GPUS = (
    r"test_tile_edges|contractions.py::test_sizes"
    r"|test_neighbours.py::test_sizes|contractions.py::test_awkward|positive_unit|test_float64.40"
    r"|test_streaming.py::test_ranges"
)


def uses_a_gpu(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if "cuda" in item.fixturenames or "gpu" in parameters:
        return False
    return "gpu" in item.fixturenames or parameters.get("device") == "cuda"


def is_chosen(item, capability, everything):
    name = item.nodeid
    if not capability:
        return "tests/emulator/" not in name
    if not uses_a_gpu(item) or any(re.search(pattern, name) for pattern in IMPOSSIBLE):
        return False
    if capability != 90 and "test_emulator" in name:
        return False
    if everything:
        return True
    if capability != 90 and not re.search(ON_OLDER_GPUS, name):
        return False
    step = next((step for pattern, step in ONE_IN.items() if re.search(pattern, name)), 1)
    # Each architecture takes other cases.
    return step is not None and (zlib.crc32(name.encode()) + capability // 10) % step == 0
