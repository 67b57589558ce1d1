"""An integer model of the gateware. It never imports Amaranth."""
