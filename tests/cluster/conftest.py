from pathlib import Path

import pytest
from harness import Node


@pytest.fixture
def node(tmp_path: Path) -> Node:
    """A node with an sm_90 GPU, driver 580, every NVRTC and no cache yet."""
    return Node(tmp_path)
