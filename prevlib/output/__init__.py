"""Results as people read them: tables, exports, a methods paragraph and figures."""
