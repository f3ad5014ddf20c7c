//! A live recording, from its plan to its summary.

use crate::config::{check_sizes, prepare_unwinding};
use crate::control::coordinator::{self, Target};
use crate::handover::message::Message;
use crate::handover::ring::Ring;
use crate::limits::Limits;
use crate::prelude::Subject;
use crate::stages::lane::Copying;
use crate::stages::off_cpu::{self, Waits};
use crate::stages::output::OutputPolicy;
use crate::stages::unwinding::InRings;
use crate::system::panics;
use crate::threads::pipeline::{Pace, Pipeline, Running, Sources};
use crate::{Backend, Config, Control, Error, Handle, Notice, Summary, Workload, memory};
use perf_evsel::{Host, OpenEvents, Plan, Role, Scope};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::{io, thread};

/// One recording.
pub struct Session {
    config: Config,
    plan: Plan,
    limits: Limits,
    control: Option<Control>,
    handle: Handle,
    messages: mpsc::Receiver<Message>,
}

impl Session {
    /// Settles every default and refusal, and opens no event. It mounts tracefs if a tracepoint
    /// needs that.
    ///
    /// Set `config.request.target.launches` if [`run`](Self::run) will get a workload.
    pub fn new(mut config: Config) -> Result<Self, Error> {
        check_sizes(&config)?;
        if config.off_cpu.is_some() {
            off_cpu::prepare(&mut config)?;
        }
        if config.unwind {
            prepare_unwinding(&mut config)?;
        }
        let limits = Limits::current();
        let ring_budget = memory::for_rings(&config, limits.memory.spare().as_ref());
        let sampling = &mut config.request.sampling;
        sampling.start_disabled |= config.delay.is_some();
        sampling.may_start_when_opened = true;
        sampling.rings.budget.get_or_insert(ring_budget);
        let plan = Plan::new(&config.request, &Host::current())?;
        let (handle, messages) = Handle::new();
        Ok(Self {
            config,
            plan,
            limits,
            control: None,
            handle,
            messages,
        })
    }

    /// Takes commands from another program too.
    #[must_use]
    pub fn controlled_by(mut self, control: Control) -> Self {
        self.control = Some(control);
        self
    }

    /// A way to steer the recording from another thread.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Records until the target ends or a [`Handle`] says so. `notify` is called on this thread.
    ///
    /// An error means that nothing was recorded, and that an older recording is untouched. A later
    /// failure is in the summary. Either way, the caller [waits](Workload::wait) for the workload.
    pub fn run(
        self,
        backend: Backend,
        mut workload: Option<&mut Workload>,
        mut notify: impl FnMut(Notice),
    ) -> Result<Summary, Error> {
        OutputPolicy::check(backend.data.format(), &self.config)?;
        if workload.is_some() != self.config.request.target.launches {
            return Err(Error::Config(
                "set `request.target.launches` exactly when there is a workload".into(),
            ));
        }
        let (session_over, running) = io::pipe().map_err(Error::system("create a pipe"))?;
        let started = self.start(backend, workload.as_deref_mut(), &mut notify);
        let terminate = || {
            workload
                .as_deref()
                .into_iter()
                .for_each(Workload::terminate)
        };
        let (events, pipeline, is_watched) = started.inspect_err(|_| terminate())?;
        if self.config.request.sampling.start_disabled {
            notify(Notice::Disabled(None));
        }
        notify(Notice::Started);

        let target = Target {
            events: Some(&events),
            ends_with_tasks: self.plan.scope() == Scope::Tasks,
            terminate: &terminate,
            unwatched: workload.as_deref().filter(|_| !is_watched),
        };
        let mut summary = thread::scope(|scope| {
            if let Some(control) = &self.control {
                let serve = || {
                    let served = panics::caught(|| {
                        control.serve(&self.handle, session_over.as_fd());
                        Ok(())
                    });
                    served.unwrap_or_else(|panic| self.handle.tell(Message::Failed(panic)));
                };
                if let Err(cause) = thread::Builder::new()
                    .name("control".into())
                    .spawn_scoped(scope, serve)
                {
                    self.handle.tell(Message::Failed(Error::no_thread(cause)));
                }
            }
            let _running = running;
            coordinator::run(pipeline, &self.config, target, self.messages, &mut notify)
        });
        let copies = self.plan.events().into_iter();
        summary.stacks.copy_len = copies.fold(0, |most, it| most.max(it.attr.sample_stack_user));
        Ok(summary)
    }

    /// Also says whether a thread watches for the workload's exit.
    fn start(
        &self,
        backend: Backend,
        workload: Option<&mut Workload>,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(Arc<OpenEvents>, Running, bool), Error> {
        let config = &self.config;
        // Before the rings take all the memory that may be locked.
        let wall_clock =
            crate::system::wall_clock::measure(config.request.sampling.clock, self.plan.scope());
        let (mut events, rings) = self.plan.open(
            workload.as_deref().map(Workload::pid),
            |fd, bytes, role| match role {
                Role::Overwrite => perf_mmap::Ring::overwrite(&fd, bytes),
                _ => perf_mmap::Ring::forward(&fd, bytes),
            },
        )?;
        events.merge_ids(OutputPolicy::most_ids(backend.data.format()));
        let summed_counts = events.merge_thread_counts();
        let events = Arc::new(events);
        self.plan
            .notes()
            .iter()
            .chain(events.notes())
            .for_each(|note| notify(Notice::Warning(note.clone())));
        events
            .details()
            .iter()
            .for_each(|detail| notify(Notice::Detail(detail.clone())));
        if events.lacks_kernel() {
            notify(Notice::KernelLeftOut);
        }
        let time_conversion = rings
            .first()
            .and_then(|ring| ring.mapping.time_conversion());
        let rings = rings.into_iter().map(|ring| Ring {
            reader: Box::new(ring.mapping),
            role: ring.role,
            bytes: ring.bytes,
            cpu: ring.cpu,
            descriptors: ring.descriptors,
        });
        let (rings, listed) = (Vec::from_iter(rings), events.events());
        let in_rings = config.unwind.then(|| {
            InRings::new(
                &rings,
                &listed,
                events.id_aliases(),
                config.keeps_registers(),
            )
        });
        let sources = Sources {
            rings,
            events: &listed,
            copying: Copying {
                excludes_recorder: events.excludes_recorder(),
                aliases: events.id_aliases(),
                summed_counts,
                in_rings: in_rings.flatten().map(Arc::new),
                ..Copying::default()
            },
            lanes: None,
            pace: match self.plan.has_tight_rings() {
                true if events.may_have_realtime_threads() => Pace::TightBesideRealtime,
                true => Pace::Tight,
                false => Pace::Easy,
            },
        };
        let pipeline = Pipeline::start(
            sources,
            config,
            &backend,
            self.limits.clone(),
            self.handle(),
        )?;

        // Sampling starts after the look at `/proc`, so that it does not record our own start.
        events.start_tracking()?;
        let subject = Subject {
            config,
            events: &events,
            scope: self.plan.scope(),
            workload: workload.as_deref(),
            time_conversion,
            wall_clock,
        };
        let mut prelude = subject.prelude(notify)?;
        let waits = Waits::begin(
            config,
            (&events, self.plan.scope()),
            &mut prelude,
            pipeline.context(),
        );
        let pipeline = pipeline
            .with_waits(waits)
            .connect(config, backend, prelude)?;
        events.start()?;
        let mut is_watched = false;
        if let Some(workload) = workload {
            workload.release()?;
            let handle = self.handle();
            let exited = move || handle.tell(Message::WorkloadExited);
            is_watched = !pipeline.threads_are_scarce() && workload.on_exit(exited).is_ok();
        }
        Ok((events, pipeline.publish()?, is_watched))
    }
}
