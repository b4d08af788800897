"""The parts of `decide`. All are pure: each reads a `Draft`, and amends it or derives actions."""
