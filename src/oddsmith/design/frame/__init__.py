"""The model frame: a formula's variables, evaluated and checked, and the rows that are used."""
