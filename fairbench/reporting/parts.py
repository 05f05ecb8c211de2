"""The parts of an audit, and the populations that their rates are about."""

PARTS = {
    "groups": "the groups' rates",
    "network": "verified rates",
    "flips": "flips",
    "implausible": "implausible twins",
    "search": "the search",
    "rules": "rules",
    "explanation": "the explanation of a pair",
    "proxies": "proxies",
    "certificate": "the whole space",
}
NOT_ASKED = "That was not asked for."
POPULATIONS = {
    "rows": "This table's rows",
    "near": "Inputs near the rows",
    "space": "The whole space",
}
