"""Plain types and text helpers. This package imports no other package of Errata."""
