"""Stored reports and scans back to results, whichever release wrote them."""
