"""How axes pass through operators, so that a graph can be given other sizes.

An operator's `Rule` names one function from these modules. It takes a `Site`, and returns the axes
of the outputs.
"""
