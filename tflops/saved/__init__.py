"""Write reports and scans to files, and read them back, whichever release wrote them."""
