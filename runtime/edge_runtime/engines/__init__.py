"""The engines that run a bundle's graphs, all behind the contract in `contract.py`."""
