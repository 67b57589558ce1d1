"""The VC707's own gateware: converters, clocks, card control and PCI Express."""
