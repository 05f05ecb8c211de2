"""A language model and a prompt as a classifier. Users find it as `fairbench.text.Prompted`."""
