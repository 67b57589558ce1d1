from luxloop.boards.synthesis import array_slices, synthesise
from luxloop.hdl.top import Top
from luxloop.spec.build import Build


def test_the_array_maps_to_pipelined_dsp_slices_and_masks_to_block_ram():
    build = Build()
    cells = synthesise(Top(build=build))
    slices = array_slices(cells)
    assert len(slices) == build.lanes
    assert all(cell.fully_pipelined for cell in slices)

    blocks = [cell.name for cell in cells if cell.kind.startswith("RAMB")]
    for lane in range(build.lanes):
        assert any(f"masks_memory.bank{lane}." in name for name in blocks)
