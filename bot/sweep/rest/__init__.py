"""Testing failing models past their first defect, and finding workarounds for them."""
