"""The records and text formats that every other part of judgeforge shares."""
