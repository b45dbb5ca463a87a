use crate::*;

pub(crate) const PROFILE: &str = "\
EVENTS,Exclusive/GameThread/Tick,Exclusive/GameThread/EventWait/Physics,MaxFrameTime,FrameTime,GameThreadTime,RenderThreadTime,GPUTime,FrameTime
,4,10,99,16.5,6,7,0,1
Start##1.5;Door,5,10,99,40,30,7,0,1,25
,0,10,99,17.5,6,0,0,1,0
EVENTS,Exclusive/GameThread/Tick,Exclusive/GameThread/EventWait/Physics,MaxFrameTime,FrameTime,GameThreadTime,RenderThreadTime,GPUTime,FrameTime,Exclusive/GameThread/Loading
[HasHeaderRowAtEnd],1,[Platform],Windows,[loginid],secret,[commandline],\" \"A.uproject\" -x=\"a,[os],b\"\"
";

#[test]
fn a_late_column_is_named_by_the_closing_header() {
    assert_reads_however_saved(PROFILE, json!({}), &[16.5, 40.0, 17.5]);
    let read = capture(PROFILE);
    assert_eq!(named(&read.phases, 1), json!({"GameThread/Tick": 5.0, "GameThread/Loading": 25.0}));
    assert_eq!(named(&read.events, 1), json!({"Start": 1.0, "Door": 1.0}));
    assert_eq!(
        (values(&read.cpu_ms, 3), read.gpu_ms.is_measured()),
        ([7.0, 30.0, 6.0].map(Some).to_vec(), false)
    );
    assert_eq!(json!(read.details), json!({"platform": "Windows"}));
}

#[test]
fn an_unfinished_or_shifted_capture_says_so() {
    let cut = capture(&PROFILE[..PROFILE.find("6,0,0,1").unwrap()]);
    assert_eq!(
        (cut.interval_ms.len(), cut.flaws[0].as_str()),
        (2, "the capture is cut in the middle of line 4")
    );
    assert_has(&cut.flaws[1], "unfinished");
    assert_has(&capture(PROFILE.replace(",5,10", ",5,5,10")).flaws[0], "a decimal comma there");
    assert_has(&capture(PROFILE.replace(",0,10", ",0,5,10")).flaws[0], "a decimal comma does this");
}
