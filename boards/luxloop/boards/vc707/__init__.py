"""The VC707 with an FMC151 converter card. `docs/vc707.md` describes the build."""
