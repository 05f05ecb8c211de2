"""What every part shares: errors, settings, runs, results and their display."""
