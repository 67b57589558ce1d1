"""Tables and traces as labs save them: text, spreadsheets, arrays and oscilloscope files."""
