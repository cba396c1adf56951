"""The approximate posterior of a table with many persons, who are integrated out."""
