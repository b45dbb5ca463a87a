extends RefCounted
## What the recorder needs of Godot 4.


func run_first_and_always(node: Node) -> void:
	node.set_process_priority(-1000000)
	node.process_mode = Node.PROCESS_MODE_ALWAYS


## Godot 4 keeps those after `--` apart.
func arguments() -> Array:
	return Array(OS.get_cmdline_args() + OS.get_cmdline_user_args())


func now_us() -> int:
	return Time.get_ticks_usec()


func unix_seconds() -> int:
	return int(Time.get_unix_time_from_system())


func key_of(key: InputEventKey) -> int:
	return key.keycode


func json(value: Dictionary) -> String:
	return JSON.stringify(value)


## Null, if it cannot be written.
func create(path: String) -> Object:
	return FileAccess.open(path, FileAccess.WRITE)


func flush(file: FileAccess) -> void:
	file.flush()
