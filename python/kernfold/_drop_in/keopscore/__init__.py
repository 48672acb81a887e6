"""The settings that programs assign on keopscore 2.3. kernfold needs none of them."""

from . import config as config

__version__ = "2.3"
verbose = False
auto_factorize = False
