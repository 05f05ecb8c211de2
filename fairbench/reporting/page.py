from fairbench.core.render import as_html as fragment

__all__ = ["fragment"]
