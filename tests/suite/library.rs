//! The library, used as a kernel's own tests would use it. The manual includes the parts between the anchors.

// ANCHOR: tests
use warpsim::{Error, ErrorKind, Gpu, Simulation};

#[test]
fn saxpy_is_right_on_my_own_data() -> Result<(), Error> {
    let x: Vec<f32> = (0..262_144).map(|i| (i % 100) as f32).collect();
    let outcome = Simulation::open("examples/saxpy/saxpy.toml")?.buffer("x", &x)?.emulate()?;
    let expected: Vec<f32> = x.iter().map(|x| 2.0 * x + 1.0).collect();
    assert_eq!(outcome.buffer::<f32>("y")?, expected);
    Ok(())
}

#[test]
fn the_sum_stays_coalesced_and_within_its_budget() -> Result<(), Error> {
    let outcome = Simulation::open("examples/unroll/sum.toml")?.gpu(&Gpu::load("gtx480")?).run()?;
    outcome.check()?;
    let report = outcome.report();
    assert_eq!(report.metric(0, "global_load_efficiency_percent"), Some(100.0));
    assert!(report.cycles() < Some(250_000), "{report}");
    Ok(())
}

#[test]
fn a_short_buffer_is_caught() -> Result<(), Error> {
    let error = Simulation::open("examples/saxpy/saxpy.toml")?.buffer("x", &[0f32; 10])?.emulate().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Faulted);
    assert!(error.to_string().contains("out-of-bounds"), "{error}");
    Ok(())
}
// ANCHOR_END: tests

#[test]
fn a_runaway_kernel_and_a_wrong_type_are_errors() -> Result<(), Error> {
    let simulation = Simulation::open("examples/unroll/sum.toml")?;
    assert_eq!(simulation.clone().max_instructions(1000).run().unwrap_err().kind(), ErrorKind::Faulted);
    assert!(simulation.buffer("matrix", &[1f32]).unwrap_err().to_string().contains("holds `u32`, not `f32`"));
    Ok(())
}
