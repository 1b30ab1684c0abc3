"""The pages. Middleware requires sign-in for each view that lacks `login_not_required`."""
