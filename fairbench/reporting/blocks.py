from fairbench.core.blocks import Card, Caution, Facts

__all__ = ["Card", "Caution", "Facts"]
