extends Node
## Sorts a list in every tenth frame. With PRESS_F8 set it presses that key, and then quits.

var _ticks: int = 0


func _ready() -> void:
	if OS.get_environment("PRESS_F8") != "":
		Pacegate.warmup_seconds = 0.2
		Pacegate.recording_seconds = 0.5
		var key: InputEventKey = InputEventKey.new()
		key.set("scancode" if "scancode" in key else "keycode", KEY_F8)
		key.pressed = true
		Input.parse_input_event(key)


func _process(_delta: float) -> void:
	_ticks += 1
	Pacegate.begin_job("creatures")
	if _ticks % 10 == 0:
		Pacegate.begin_job('path "search"')
		var nodes: Array = range(20000)
		nodes.shuffle()
		nodes.sort()
		Pacegate.end_job('path "search"')
		Pacegate.event("replanned")
	Pacegate.end_job("creatures")
	Pacegate.count("creatures", 12)
	if Pacegate.run_is_over() or Pacegate.last_saved != "":
		get_tree().quit()
