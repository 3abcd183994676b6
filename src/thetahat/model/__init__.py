"""A family with data, formulas and censoring, behind the one protocol that the layers above see."""
