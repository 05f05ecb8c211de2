"""What every part shares: errors, budgets, progress, results and the plot style."""
