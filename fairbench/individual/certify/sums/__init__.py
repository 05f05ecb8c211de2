"""Sums of one term for each column: whether one lies in a window (`reach`), and how many do."""
