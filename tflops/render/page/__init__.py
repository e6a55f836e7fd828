"""Write a result as one HTML file that needs no network.

`model.py`, `scan.py` and `sweep.py` each lay out one kind of page. They build it from the tables of
`tables.py`, and put it into the frame of `frame.py`, which adds `page.css` and `page.js`.
"""
