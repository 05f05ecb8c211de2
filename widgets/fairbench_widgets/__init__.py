"""The ipywidgets front-ends. Import them from `fairbench.widgets`."""
