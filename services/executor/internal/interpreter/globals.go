package interpreter

import (
	"fmt"

	"modernc.org/quickjs"
	"modernc.org/quickjs/intl"
)

// defineGlobals runs the prelude, which builds them on the one function that it gets of the host.
func (m *machine) defineGlobals(prelude string) error {
	if err := m.vm.RegisterHostFunc("host", m.host); err != nil {
		return err
	}
	define, err := m.vm.EvalValue(prelude, quickjs.EvalGlobal)
	if err == nil {
		m.loop, err = define.CallValue(quickjs.UndefinedValue, m.Tools, MaxOpenCalls, MaxCalls)
	}
	return err
}

// host takes an operation, two strings, a number and a flag. Most operations are messages to send.
func (m *machine) host(args []any) (any, error) {
	args = append(args, make([]any, 5)...)
	var message Message
	operation, _ := args[0].(string)
	message.Name, _ = args[1].(string)
	message.Text, _ = args[2].(string)
	number, _ := args[3].(int)
	message.Freeform, _ = args[4].(bool)
	switch message.Kind, message.Number = Kind(operation), int32(number); message.Kind {
	case "catalog":
		return m.Catalog, nil
	case "load":
		return m.Store[message.Name], nil
	case "intl":
		return nil, intl.Register(m.vm, intl.TimeZone(m.Zone))
	case Completed:
		finish(nil)
	case Store:
		if err := m.store(message.Name, message.Text); err != nil {
			return nil, err
		}
	}
	return nil, send(message)
}

func (m *machine) store(key, value string) error {
	size := len(key) + len(value)
	for other, held := range m.Store {
		if other != key {
			size += len(other) + len(held)
		}
	}
	if size > MaxStoreBytes && value != "" {
		return fmt.Errorf("the store may hold %d KiB in all: remove a key by storing undefined", MaxStoreBytes>>10)
	}
	if m.Store == nil {
		m.Store = map[string]string{}
	}
	if m.Store[key] = value; value == "" {
		delete(m.Store, key)
	}
	return nil
}
