"""The paper's comparison of fusion methods, at equal training budgets. See docs/comparison.md."""
