"""Pictures and the HTML report. They draw what they are given."""
