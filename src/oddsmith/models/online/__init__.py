"""Logistic regression by stochastic gradient descent, for the classroom."""
