"""The parts of an audit, and the populations that their rates are about."""

PARTS = {
    "groups": "How do groups fare?",
    "network": "Do the groups' rates hold beyond these rows?",
    "flips": "Who would be decided otherwise?",
    "implausible": "Which twins are implausible?",
    "search": "Where else, near the table's rows?",
    "rules": "Where are the flips?",
    "explanation": "Why does one pair flip?",
    "proxies": "Which columns stand in for protected ones?",
    "certificate": "How much of the whole space is affected?",
}
NOT_ASKED = "It was not asked for."
POPULATIONS = {
    "rows": "This table's rows",
    "near": "Inputs near the rows",
    "space": "The whole space",
}
