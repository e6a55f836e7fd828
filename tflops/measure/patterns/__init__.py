"""Recognize structures that span several operators, such as a layer norm or a module.

They only describe the model. Finding one never changes the number of operations counted.
"""
