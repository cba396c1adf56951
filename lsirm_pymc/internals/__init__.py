"""Every use of a private interface of nutpie, PyMC, PyTensor or Numba.

tests/test_internals.py states what each is relied on for, and pyproject.toml bounds the versions.
"""
