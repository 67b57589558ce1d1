"""The ideal board is now `luxloop.boards.ideal`."""
