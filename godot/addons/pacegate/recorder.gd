extends Node
## Records the gaps between frames, and named jobs, as a pacegate trace. Add it as an autoload.
##
## With PACEGATE_CAPTURE set it records the whole run. F8, PACEGATE_RECORD=1 or --pacegate-record
## records 30 s, after 2 s of warm-up, into user://. Call it from the main thread only.

signal recording_saved(path)

const MAX_DEPTH: int = 256

var record_key: int = KEY_F8
var warmup_seconds: float = 2.0
var recording_seconds: float = 30.0
## The full path of the latest finished recording.
var last_saved: String = ""

# Godot 3 and 4 spell files, clocks and JSON differently, and neither can parse the other's.
var _platform: Object = _load_platform()
var _file: Object = null
var _path: String = ""
var _is_whole_run: bool = false
var _starts_at_us: int = -1
var _zero_us: int = 0
var _frame_start_us: int = -1
var _open_jobs: Array = []
var _frame: Dictionary = _empty_frame()


func _ready() -> void:
	_platform.run_first_and_always(self)
	var capture: String = OS.get_environment("PACEGATE_CAPTURE")
	if capture != "":
		_is_whole_run = _open(capture)
	var is_asked: bool = not OS.get_environment("PACEGATE_RECORD") in ["", "0"]
	if is_asked or "--pacegate-record" in _platform.arguments():
		start_recording()


func _input(input: InputEvent) -> void:
	if input is InputEventKey and input.pressed and _platform.key_of(input) == record_key:
		start_recording()


func _process(_delta: float) -> void:
	var now_us: int = _platform.now_us()
	if _file != null and _frame_start_us >= 0:
		_frame["interval_ms"] = (now_us - _frame_start_us) / 1000.0
		_write(_frame)
		if not _is_whole_run and now_us - _zero_us > recording_seconds * 1e6 + 1000:
			_close()
	elif _starts_at_us >= 0 and now_us >= _starts_at_us:
		_starts_at_us = -1
		_open("user://pacegate-recording-%d.jsonl" % _platform.unix_seconds())
	if _file != null:
		_zero_us = now_us if _frame_start_us < 0 else _zero_us
		_frame_start_us = now_us
		_frame = _empty_frame()


func _exit_tree() -> void:
	if _file != null:
		_close()


## It is ignored while any recording is under way.
func start_recording() -> void:
	if _file == null and _starts_at_us < 0:
		_starts_at_us = _platform.now_us() + int(warmup_seconds * 1e6)


## Whether the frames cover the PACEGATE_SECONDS that a job asked for. The game should then quit.
func run_is_over() -> bool:
	var seconds: float = OS.get_environment("PACEGATE_SECONDS").to_float()
	var covered_us: int = _frame_start_us - _zero_us if _file != null else _platform.now_us()
	return seconds > 0 and covered_us >= seconds * 1e6


## Jobs nest, and each is charged its own time, less that of the jobs inside it.
func begin_job(job: String) -> void:
	if _frame_start_us < 0:
		return
	if _open_jobs.size() == MAX_DEPTH:
		_open_jobs.pop_front()
	_open_jobs.push_back({"name": job, "start_us": _platform.now_us(), "inner_us": 0})


## Forgets any job inside it that was not ended. A job that was not begun is ignored.
func end_job(job: String) -> void:
	for place in range(_open_jobs.size() - 1, -1, -1):
		var opened: Dictionary = _open_jobs[place]
		if opened["name"] != job:
			continue
		var length_us: int = _platform.now_us() - opened["start_us"]
		_open_jobs.resize(place)
		if place > 0:
			_open_jobs[place - 1]["inner_us"] += length_us
		_add("phases", job, (length_us - opened["inner_us"]) / 1000.0)
		var span: Dictionary = {"name": job, "track": "main", "duration_ms": length_us / 1000.0}
		span["start_ms"] = (opened["start_us"] - _zero_us) / 1000.0
		_frame["spans"].push_back(span)
		return


func event(what: String) -> void:
	_add("events", what, 1.0)


func count(what: String, amount: float) -> void:
	_add("counts", what, amount)


func _add(table: String, what: String, amount: float) -> void:
	if _frame_start_us >= 0 and not is_nan(amount) and not is_inf(amount):
		_frame[table][what] = _frame[table].get(what, 0.0) + amount


func _open(path: String) -> bool:
	_file = _platform.create(path)
	if _file == null:
		push_warning("pacegate cannot write " + path)
		return false
	_path = path
	var header: Dictionary = {"format": "pacegate-trace/1", "interval_source": "Godot main-loop tick"}
	header["details"] = {"engine": Engine.get_version_info()["string"], "os": OS.get_name()}
	_write(header)
	return true


## Flushes every line, since a game that hangs or is killed has no later frame to do it in.
func _write(line: Dictionary) -> void:
	_file.store_line(_platform.json(line))
	_platform.flush(_file)


func _close() -> void:
	_file.close()
	_file = null
	_frame_start_us = -1
	_open_jobs.clear()
	if not _is_whole_run:
		last_saved = ProjectSettings.globalize_path(_path)
		print("pacegate saved ", last_saved)
		emit_signal("recording_saved", last_saved)


func _load_platform() -> Object:
	var major: int = Engine.get_version_info()["major"]
	return load("%s/godot_%d.gd" % [get_script().resource_path.get_base_dir(), major]).new()


func _empty_frame() -> Dictionary:
	return {"phases": {}, "events": {}, "counts": {}, "spans": []}
